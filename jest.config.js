export default {
  roots: ['<rootDir>/libs', '<rootDir>/apps', '<rootDir>/tools', '<rootDir>/test'],
  testRegex: '\\.spec\\.ts$',
  testTimeout: 30_000,
  // The specs of outages mostly wait, so more workers than cores pay off.
  maxWorkers: 4,
  // Node never frees the modules of a finished spec.
  workerIdleMemoryLimit: '800MB',
  globalSetup: '<rootDir>/test/support/global-setup.mjs',
  testEnvironment: '<rootDir>/test/support/jest/environment.cjs',
  testSequencer: '<rootDir>/test/support/jest/sequencer.cjs',
  resolver: '<rootDir>/test/support/jest/resolver.cjs',
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': '<rootDir>/test/support/jest/transformer.cjs' },
  moduleNameMapper: {
    '^nestjs-cache-guard$': '<rootDir>/libs/cache-guard/src/index.ts',
    '^nestjs-cache-guard/postgres$': '<rootDir>/libs/cache-guard/src/postgres/index.ts',
    '^nestjs-cache-guard/(.*)$': '<rootDir>/libs/cache-guard/src/integrations/$1/index.ts',
  },
};
