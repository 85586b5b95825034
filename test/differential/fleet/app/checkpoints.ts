import { gate } from '../../../support/gate.js';

/** The places where the test can hold the app, each after the last query of its step. */
export type Checkpoint = 'stock read' | 'orders read' | 'before set' | 'before put' | 'in transaction' | 'after end';

const armed = new Set<Checkpoint>();
const gates = new Map<Checkpoint, Record<'arrival' | 'exit', ReturnType<typeof gate>>>();

/** Holds the caller, if it is the first since the test armed this place. It reads no context, so it splits no entry. */
export async function checkpoint(name: Checkpoint): Promise<void> {
  if (!armed.delete(name)) return;
  const { arrival, exit } = gates.get(name)!;
  arrival.open();
  await exit.opened;
}

/** The test's side of the checkpoints. */
export const checkpoints = {
  arm(names: Checkpoint[]): void {
    for (const name of names) {
      armed.add(name);
      gates.set(name, { arrival: gate(), exit: gate() });
    }
  },
  arrival: (name: Checkpoint) => gates.get(name)!.arrival.opened,
  release(name: Checkpoint): void {
    armed.delete(name);
    for (const each of Object.values(gates.get(name)!)) each.open();
  },
};
