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
  memory: ['support'],
  protection: ['support'],
  core: ['support', 'values', 'memory', 'protection'],
  redis: ['support', 'values', 'protection', 'core', 'ioredis'],
  nest: ['support', 'values', 'protection', 'core', 'redis', 'ioredis', '@nestjs'],
  integrations: ['support', 'protection', 'core', 'nest', '@nestjs'],
};

const importDirection = Object.entries(layers).map(([layer, allowed]) => {
  const forbidden = (names) => names.filter((name) => name !== layer && !allowed.includes(name));
  const patterns = [
    ...forbidden(Object.keys(layers)).map((name) => `^(\\.\\./)+${name}/`),
    ...forbidden(['ioredis', '@nestjs']).map((name) => `^${name}`),
  ].map((regex) => ({ regex, message: `${layer}/ may import only: ${allowed.join(', ') || 'Node itself'}.` }));
  return {
    files: [`${library}/${layer}/**/*.ts`],
    ignores: ['**/*.spec.ts'],
    rules: { 'no-restricted-imports': ['error', { patterns }] },
  };
});

export default defineConfig(
  { ignores: ['dist', 'build', '.cache', 'coverage', '**/node_modules'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { rules: { 'no-undef': 'off', '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_' }] } },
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
      'import-x/no-cycle': ['error', { ignoreExternal: true }],
    },
  },
  importDirection,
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
);
