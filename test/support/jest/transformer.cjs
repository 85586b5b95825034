const { createHash } = require('node:crypto');
const { readFileSync } = require('node:fs');

const DECORATOR = /(^|[(,])\s*@\w/m;
const SETUP = [
  readFileSync(__filename),
  ...['typescript', '@swc/core'].map((name) => require(`${name}/package.json`).version),
].join();

function withTypeScript(source, fileName) {
  const compilerOptions = {
    target: 'ES2023',
    module: 'ESNext',
    isolatedModules: true,
    strict: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    inlineSourceMap: true,
  };
  return { code: require('typescript').transpileModule(source, { fileName, compilerOptions }).outputText };
}

function withSwc(source, filename) {
  const jsc = { target: 'es2023', parser: { syntax: 'typescript' } };
  return require('@swc/core').transformSync(source, { filename, swcrc: false, sourceMaps: true, jsc });
}

/**
 * Strips types, and loads no compiler until jest's cache misses. swc is the faster, but writes other metadata for
 * decorators than the published build has, so files with decorators go to TypeScript.
 */
module.exports = {
  getCacheKey: (source, path, { instrument }) =>
    createHash('sha1').update(`${SETUP}\0${path}\0${instrument}\0${source}`).digest('hex'),
  process(source, path) {
    if (DECORATOR.test(source)) return withTypeScript(source, path);
    return withSwc(source, path);
  },
};
