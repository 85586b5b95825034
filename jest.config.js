export default {
  roots: ['<rootDir>/libs', '<rootDir>/apps', '<rootDir>/tools', '<rootDir>/test'],
  testRegex: '\\.spec\\.ts$',
  testTimeout: 30_000,
  // The suites mostly wait for Redis, so more workers than cores pay off.
  maxWorkers: 3,
  // An ORM or a tracer leaves its async context switched on, which slows every later spec of that worker several times.
  workerIdleMemoryLimit: '200MB',
  globalSetup: '<rootDir>/test/support/global-setup.mjs',
  extensionsToTreatAsEsm: ['.ts'],
  transform: {
    '\\.ts$': [
      'ts-jest',
      { useESM: true, tsconfig: { module: 'ESNext', moduleResolution: 'Bundler', esModuleInterop: true } },
    ],
  },
  moduleNameMapper: {
    '^nestjs-cache-guard$': '<rootDir>/libs/cache-guard/src/index.ts',
    '^nestjs-cache-guard/(.*)$': '<rootDir>/libs/cache-guard/src/integrations/$1/index.ts',
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
};
