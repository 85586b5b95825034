/** One app that a user might have. */
export interface App {
  /**
   * 10 and 11 are CommonJS apps, tested by jest as `nest new` sets it up; 12 is an ESM app. 10 brings Express 4 and
   * Fastify 4.
   */
  nest: 10 | 11 | 12;
  node: 20 | 24;
  /** 5.2.5 is the oldest that is supported. */
  ioredis: '5.2.5' | 5 | 6;
  /** An app with terminus has the other optional peers too; one without has none of them. */
  terminus?: 11 | 12;
  from: 'tarball' | 'git';
}

/** Nest 11 and 12 each meet each Node and each ioredis, with and without the optional peers. */
export const APPS: App[] = [
  { nest: 10, node: 20, ioredis: 5, terminus: 11, from: 'tarball' },
  { nest: 11, node: 20, ioredis: 5, terminus: 11, from: 'tarball' },
  { nest: 11, node: 24, ioredis: 6, from: 'tarball' },
  { nest: 12, node: 20, ioredis: '5.2.5', from: 'tarball' },
  { nest: 12, node: 24, ioredis: 6, terminus: 12, from: 'git' },
];

/** The app's name in the output, and its folder. */
export function nameOf({ nest, node, ioredis, terminus, from }: App): string {
  return `nest${nest}-node${node}-ioredis${ioredis}-terminus${terminus ?? 'absent'}-${from}`;
}

/** The files in checks/ that the app can run. */
export function checksOf({ terminus }: App): string[] {
  return [
    'cache.e2e-spec.ts',
    'command.e2e-spec.ts',
    ...(terminus ? ['monitoring.e2e-spec.ts', 'postgres.e2e-spec.ts'] : []),
  ];
}

/** The app's package.json before the library is added. */
export function manifestOf({ nest, node, ioredis, terminus }: App): object {
  const nestPackages = ['common', 'core', 'platform-express', 'platform-fastify', 'testing'];
  const pg = { pg: nest < 12 ? '8.11.0' : '8', '@types/pg': '8' };
  const optionalPeers = { '@nestjs/terminus': `${terminus}`, 'prom-client': '15', '@opentelemetry/api': '1', ...pg };
  const jest = { testRegex: '\\.e2e-spec\\.ts$', transform: { '^.+\\.(t|j)s$': 'ts-jest' }, testTimeout: 60_000 };
  return {
    private: true,
    type: nest < 12 ? 'commonjs' : 'module',
    allowScripts: { node: true },
    dependencies: {
      ...Object.fromEntries(nestPackages.map((name) => [`@nestjs/${name}`, `${nest}`])),
      ...(terminus && optionalPeers),
      ...(nest < 12 ? { jest: '30', 'ts-jest': '29', typescript: '5' } : { typescript: '6' }),
      '@types/node': `${node}`,
      ioredis: `${ioredis}`,
      node: `${node}`,
      'reflect-metadata': '0.2',
      rxjs: '7',
    },
    ...(nest < 12 && { jest: { rootDir: 'src', ...jest } }),
  };
}

/** Library declarations are checked too, or a type that they lack would silently be `any`. */
export const TSCONFIG = {
  compilerOptions: {
    target: 'ES2023',
    module: 'NodeNext',
    types: ['node'],
    strict: true,
    isolatedModules: true,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
    skipLibCheck: false,
    rootDir: 'src',
    outDir: 'dist',
  },
};
