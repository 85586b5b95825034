import 'reflect-metadata';
import { transformSync, type JscTarget } from '@swc/core';
import * as transformer from 'class-transformer';
import ts from 'typescript';

/** Turns TypeScript into the JavaScript that an app would run. */
export type Compiler = (source: string) => string;

function tsc(target: keyof typeof ts.ScriptTarget, options: ts.CompilerOptions = {}): Compiler {
  const decorators = { experimentalDecorators: true, emitDecoratorMetadata: true };
  const compilerOptions = {
    target: ts.ScriptTarget[target],
    module: ts.ModuleKind.CommonJS,
    ...decorators,
    ...options,
  };
  return (source) => ts.transpileModule(source, { compilerOptions }).outputText;
}

function swc(target: JscTarget, useDefineForClassFields: boolean, minify = false): Compiler {
  const parser = { syntax: 'typescript', decorators: true } as const;
  const transform = { legacyDecorator: true, decoratorMetadata: true, useDefineForClassFields };
  const jsc = { target, parser, transform, ...(minify && { minify: { compress: true, mangle: { toplevel: true } } }) };
  return (source) => transformSync(source, { swcrc: false, module: { type: 'commonjs' }, minify, jsc }).code;
}

/** The builds that leave a trace of each decorated field, in the class's source or in reflect-metadata. */
export const WITH_METADATA: Record<string, Compiler> = {
  'tsc for ES5': tsc('ES5'),
  'tsc for ES2021': tsc('ES2021'),
  'tsc for ES2021, defining fields': tsc('ES2021', { useDefineForClassFields: true }),
  'tsc for ES2023': tsc('ES2023'),
  'tsc for ES2023, not defining fields': tsc('ES2023', { useDefineForClassFields: false }),
  'swc for ES5': swc('es5', false),
  'swc for ES2021': swc('es2021', false),
  'swc for ES2021, minified': swc('es2021', false, true),
  'swc for ES2022, minified': swc('es2022', true, true),
};

/** Every build that is tested. */
export const COMPILERS: Record<string, Compiler> = {
  ...WITH_METADATA,
  'tsc for ES2021, with no metadata': tsc('ES2021', { emitDecoratorMetadata: false }),
};

const DECORATORS = {
  Exclude: transformer.Exclude,
  Expose: transformer.Expose,
  Transform: transformer.Transform,
  /** A decorator that keeps its rule where the cache cannot see it. */
  Column: () => () => undefined,
};

/** Compiles and runs a module that exports `User`. Each call gives a new class, as each process has its own. */
export function userOf(compile: Compiler, source: string): any {
  const exports: { User?: unknown } = {};
  const code = compile(`import { ${Object.keys(DECORATORS).join()} } from 'decorators'; ${source}`);
  new Function('exports', 'require', code)(exports, () => DECORATORS);
  return exports.User;
}

/** An instance with these fields, as an ORM makes it. */
export function make(type: any, fields: object): any {
  return Object.assign(new type(), fields);
}
