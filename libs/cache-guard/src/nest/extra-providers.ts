import type { ConfigurableModuleAsyncOptions, DynamicModule, Provider } from '@nestjs/common';

interface ExtraProviders {
  /** Providers that the factory or class may inject, though no imported module exports them. */
  extraProviders?: Provider[];
}

/** The options of `forRootAsync` and `registerAsync`. `Method` is the one that a `useClass` must have. */
export type AsyncOptions<Options, Method extends string> = ConfigurableModuleAsyncOptions<Options, Method> &
  ExtraProviders;

/** Adds `extraProviders` to the module. They come last, so one may stand in for the class of `useClass`. */
export function withExtraProviders(module: DynamicModule, { extraProviders = [] }: ExtraProviders): DynamicModule {
  return { ...module, providers: [...(module.providers ?? []), ...extraProviders] };
}
