import type { Type } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { SharedPatches, type Patches } from './patches.js';

const shared = new SharedPatches();

/** Nest's record of each time that the app imports this module class with options of its own. */
export function registrationsOf(modules: ModulesContainer, type: Type): { distance: number }[] {
  return [...modules.values()].filter(({ metatype }) => metatype === type);
}

/** Makes a module the first to start and the last to stop, also among global modules. Nest sorts by `distance`. */
export function startFirst(modules: ModulesContainer, type: Type, patches: Patches): void {
  for (const module of registrationsOf(modules, type)) {
    patches.apply(() => shared.acquire(module, 'distance', () => moveToFront(module)));
  }
}

function moveToFront(module: { distance: number }): () => void {
  const { distance } = module;
  module.distance = Infinity;
  return () => void (module.distance = distance);
}
