import 'reflect-metadata';
import { Module } from '@nestjs/common';

/** Nest's options for an app that says nothing unless something is wrong. */
export const QUIET = { logger: ['error', 'warn'], abortOnError: false };

/** A module with this metadata. */
export function moduleOf(metadata) {
  class BenchModule {}
  Module(metadata)(BenchModule);
  return BenchModule;
}

/** Does to a method with one parameter what TypeScript's decorator syntax would. */
export function decorate({ prototype }, method, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(prototype, method);
  const types = [Reflect.metadata('design:paramtypes', [Object]), Reflect.metadata('design:returntype', Promise)];
  Object.defineProperty(prototype, method, Reflect.decorate([...decorators, ...types], prototype, method, descriptor));
}
