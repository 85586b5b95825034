import { setImmediate } from 'node:timers/promises';
import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

// Taken now, so that a test's fake timers cannot keep the app from closing.
const nextTurn = setImmediate;

/** Reverts one patch. */
export type Undo = () => void;

/** The patches to objects that several apps in one process may share, by target and member. */
const shared = new WeakMap<object, Map<PropertyKey, { users: number; undo: Undo }>>();

/** The patches that one app has made to Nest and its HTTP platform, so that it can undo them when it closes. */
export class Patches {
  private readonly undos: Undo[] = [];
  private closed = false;

  /** Once true, no patch is applied any more, and those in place are about to be undone. */
  get isClosed(): boolean {
    return this.closed;
  }

  /** Applies a patch, unless the app has closed. */
  apply(patch: () => Undo): void {
    if (!this.closed) this.undos.push(patch());
  }

  /** Applies a patch to a member that other apps may patch too. The first app applies it, and the last undoes it. */
  share(target: object, member: PropertyKey, patch: () => Undo): void {
    this.apply(() => {
      const byMember = shared.get(target) ?? new Map<PropertyKey, { users: number; undo: Undo }>();
      const applied = byMember.get(member) ?? { users: 0, undo: patch() };
      shared.set(target, byMember.set(member, applied));
      applied.users++;
      return () => {
        if (--applied.users > 0) return;
        byMember.delete(member);
        applied.undo();
      };
    });
  }

  /** Undoes every patch, the latest first. */
  async close(): Promise<void> {
    this.closed = true;
    // A hit or a refusal that a route has just produced still needs the patches. It reaches them within this turn.
    await nextTurn();
    for (const undo of this.undos.splice(0).reverse()) undo();
  }
}

/** Nest's record of each time that the app imports this module class with options of its own. */
export function registrationsOf(modules: ModulesContainer, type: Type): { distance: number }[] {
  return [...modules.values()].filter(({ metatype }) => metatype === type);
}

/** Makes a module the first or the last to start, also among global modules. Nest sorts by `distance`. */
export function startAt(place: 'first' | 'last', modules: ModulesContainer, type: Type, patches: Patches): void {
  for (const module of registrationsOf(modules, type)) {
    patches.share(module, 'distance', () => {
      const { distance } = module;
      module.distance = place === 'first' ? Infinity : -Infinity;
      return () => void (module.distance = distance);
    });
  }
}
