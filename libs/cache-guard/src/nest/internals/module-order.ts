import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { SharedPatches, type Patches } from './patches.js';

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
