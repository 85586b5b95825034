import { Module, type INestApplicationContext } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { CacheGuardModule, type CacheGuardModuleOptions } from 'nestjs-cache-guard';
import { serveParent } from '../../tools/child.js';

let app: INestApplicationContext;

/** Wraps every method of a class in place, as a tracer does. */
function trace({ prototype }: { prototype: Record<string, any> }): void {
  for (const name of Object.getOwnPropertyNames(prototype).filter((each) => each !== 'constructor')) {
    const method = prototype[name];
    prototype[name] = function (...args: unknown[]) {
      return method.apply(this, args);
    };
  }
}

const methods = {
  /** Starts a bundle that exports its `classes` by their tokens. */
  async start(bundle: string, options: CacheGuardModuleOptions, isTraced: boolean): Promise<void> {
    const classes: Record<string, any> = (await import(bundle)).classes;
    const providers = Object.entries(classes).flatMap(([provide, type]) => [type, { provide, useExisting: type }]);
    if (isTraced) Object.values(classes).forEach(trace);

    @Module({ imports: [CacheGuardModule.forRoot(options)], providers })
    class AppModule {}
    const instrument = isTraced
      ? { instanceDecorator: (made: any) => (made?.find ? new Proxy(made, {}) : made) }
      : undefined;
    app = await NestFactory.createApplicationContext(AppModule, { logger: false, instrument });
  },
  /** The result, and the name that the build has given its class. */
  find: async (token: string) => ({ ...(await app.get(token).find(1)), className: app.get(token).constructor.name }),
  /** Ends once what was loaded has been stored. */
  close: () => app.close(),
};

export type Methods = typeof methods;

serveParent(methods);
