import { setImmediate } from 'node:timers/promises';
import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';

// Taken now, so that a test's fake timers cannot keep the app from closing.
const nextTurn = setImmediate;

/** Reverts one patch. */
export type Undo = () => void;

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

  /** Undoes every patch, the latest first. */
  async close(): Promise<void> {
    this.closed = true;
    // A hit or a refusal that a route has just produced still needs the patches. It reaches them within this turn.
    await nextTurn();
    for (const undo of this.undos.splice(0).reverse()) undo();
  }
}

/** Counts the users of patches to objects that several apps share: the first applies one, and the last undoes it. */
export class SharedPatches {
  private readonly byTarget = new WeakMap<object, Map<PropertyKey, { users: number; undo: Undo }>>();

  /** Applies `patch` unless this member of the target has it already. Call the result once. */
  acquire(target: object, member: PropertyKey, patch: () => Undo): Undo {
    const byMember = this.byTarget.get(target) ?? new Map<PropertyKey, { users: number; undo: Undo }>();
    const applied = byMember.get(member) ?? { users: 0, undo: patch() };
    this.byTarget.set(target, byMember.set(member, applied));
    applied.users++;
    return () => {
      if (--applied.users > 0) return;
      byMember.delete(member);
      applied.undo();
    };
  }
}

/**
 * Replaces a method. If other code wraps it in turn, the undo leaves that wrapper in place, so `replacement` must then
 * behave like the original.
 */
export function replaceMethod<Target extends object, Name extends keyof Target>(
  target: Target,
  name: Name,
  replacement: Target[Name],
): Undo {
  const own = Object.getOwnPropertyDescriptor(target, name);
  target[name] = replacement;
  return () => {
    if (target[name] !== replacement) return;
    if (own) Object.defineProperty(target, name, own);
    else Reflect.deleteProperty(target, name);
  };
}

const shared = new SharedPatches();

/** Nest's record of each time that the app imports this module class with options of its own. */
export function registrationsOf(modules: ModulesContainer, type: Type): { distance: number }[] {
  return [...modules.values()].filter(({ metatype }) => metatype === type);
}

/** Makes a module the first or the last to start, also among global modules. Nest sorts by `distance`. */
export function startAt(place: 'first' | 'last', modules: ModulesContainer, type: Type, patches: Patches): void {
  for (const module of registrationsOf(modules, type)) {
    patches.apply(() =>
      shared.acquire(module, 'distance', () => move(module, place === 'first' ? Infinity : -Infinity)),
    );
  }
}

function move(module: { distance: number }, to: number): () => void {
  const { distance } = module;
  module.distance = to;
  return () => void (module.distance = distance);
}
