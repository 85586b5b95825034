import js from '@eslint/js';
import { createTypeScriptImportResolver } from 'eslint-import-resolver-typescript';
import { importX } from 'eslint-plugin-import-x';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const library = 'libs/cache-guard/src';

// Each folder of the library, with the folders and frameworks that it may import.
const layers = {
  support: [],
  values: ['support'],
  inputs: ['support', 'values'],
  memory: ['support'],
  protection: ['support'],
  bloom: ['support'],
  core: ['support', 'values', 'inputs', 'memory', 'protection', 'bloom'],
  redis: ['support', 'values', 'protection', 'bloom', 'core', 'ioredis'],
  cli: ['support', 'values', 'core', 'redis', 'ioredis'],
  databases: ['support', 'values', 'core'],
  nest: ['support', 'values', 'inputs', 'protection', 'bloom', 'core', 'redis', 'databases', 'ioredis', '@nestjs'],
  integrations: ['support', 'values', 'protection', 'bloom', 'core', 'nest', '@nestjs'],
  postgres: ['support', 'values', 'protection', 'bloom', 'core', 'databases', 'nest', 'integrations', '@nestjs'],
};

// Each folder of core/ may import only those after it. None may import cache.ts, which wires them together.
const coreOrder = [
  'transactions',
  'read',
  'load',
  'write',
  'state.ts',
  'scope',
  'tiers',
  'model',
  'policy',
  'telemetry',
];

const layerMessage = (layer) => `${layer}/ may import only: ${layers[layer].join(', ') || 'Node itself'}.`;

const layerZones = Object.entries(layers).map(([layer, allowed]) => ({
  target: `${library}/${layer}`,
  from: library,
  except: [layer, ...allowed.filter((name) => name in layers)].map((name) => `./${name}`),
  message: layerMessage(layer),
}));

const coreZones = coreOrder.map((folder, index) => ({
  target: `${library}/core/${folder}`,
  from: `${library}/core`,
  except: coreOrder.slice(index).map((name) => `./${name}`),
  message: `Within core/, ${folder}/ may import only: ${coreOrder.slice(index).join(', ')}.`,
}));

const internals = `${library}/nest/internals/**`;
const onlyInInternals = (what) => `Only nest/internals/ may ${what}.`;

const deepImport = {
  regex: '^(@nestjs/[^/]+/|@fastify/|(express|fastify)(/|$))',
  message: onlyInInternals('import a platform or the inner files of a Nest package'),
};

const packageImports = Object.entries(layers).map(([layer, allowed]) => {
  const forbidden = ['ioredis', '@nestjs'].filter((name) => !allowed.includes(name));
  const patterns = forbidden.map((name) => ({ regex: `^${name}`, message: layerMessage(layer) }));
  return {
    files: [`${library}/${layer}/**/*.ts`],
    ignores: ['**/*.spec.ts', internals],
    rules: { 'no-restricted-imports': ['error', { patterns: [...patterns, deepImport] }] },
  };
});

// Only these layers ever hold a framework's objects. Lint cannot tell whose an object is, so they change only `this`.
const callOf = (object, methods) =>
  `CallExpression[callee.object.name="${object}"][callee.property.name=/^(${methods})$/]`;
const noPatching = {
  files: [`${library}/{nest,databases,postgres,integrations}/**/*.ts`],
  // The adapters of the database drivers exist to patch them.
  ignores: ['**/*.spec.ts', internals, `${library}/databases/drivers/**`],
  rules: {
    'no-restricted-syntax': [
      'error',
      ...[
        'AssignmentExpression > MemberExpression.left[object.type!="ThisExpression"]',
        'UnaryExpression[operator="delete"]',
        callOf('Reflect', 'set|defineProperty|deleteProperty|setPrototypeOf|defineMetadata|deleteMetadata'),
        callOf('Object', 'assign|defineProperty|defineProperties|setPrototypeOf'),
      ].map((selector) => ({ selector, message: onlyInInternals('patch an object') })),
      {
        selector: `${callOf('Object', 'getOwnPropertySymbols')}, ${callOf('Reflect', 'ownKeys')}`,
        message: onlyInInternals('look for private symbols'),
      },
      {
        selector: ':matches(ImportExpression, TSImportType)',
        message: 'Use an import declaration, which the import rules can check.',
      },
    ],
  },
};

export default defineConfig(
  { ignores: ['dist', 'build', '.cache', 'coverage', '**/node_modules'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  {
    rules: {
      'no-undef': 'off',
      '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }],
    },
  },
  {
    files: ['libs/**/*.ts', 'apps/**/*.ts', 'tools/**/*.ts'],
    ignores: ['**/*.spec.ts'],
    languageOptions: { parserOptions: { project: 'tsconfig.source.json' } },
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/parsers': { '@typescript-eslint/parser': ['.ts'] },
      'import-x/resolver-next': [createTypeScriptImportResolver()],
    },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/no-floating-promises': 'error',
      '@typescript-eslint/await-thenable': 'error',
      'import-x/no-cycle': ['error', { ignoreExternal: true, includeTypes: true }],
    },
  },
  {
    files: [`${library}/**/*.ts`],
    ignores: ['**/*.spec.ts'],
    rules: {
      'import-x/no-restricted-paths': [
        'error',
        { basePath: import.meta.dirname, zones: [...layerZones, ...coreZones] },
      ],
    },
  },
  packageImports,
  noPatching,
  {
    files: ['apps/demo/**/*.ts'],
    rules: {
      'no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^(\\.\\./)+(apps|lab|libs|test|tools)/', message: 'The demo must work when copied.' }] },
      ],
    },
  },
  {
    files: ['tools/**/*.ts'],
    rules: {
      'no-restricted-imports': [
        'error',
        { patterns: [{ regex: '^(\\.\\./)+(apps|libs|test)/', message: 'tools/ may not import what uses it.' }] },
      ],
    },
  },
  {
    files: ['**/*.spec.ts', 'test/**'],
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
  {
    files: ['**/*.cjs'],
    rules: { '@typescript-eslint/no-require-imports': 'off' },
  },
);
