import { PrismaPg } from '@prisma/adapter-pg';
import { prismaClass } from '../../support/prisma.js';
import type { Handle, Stack, Style } from '../stack.js';

const PATIENT = { maxWait: 20_000, timeout: 20_000 };

const handleOf = (client: any): Handle => ({
  query: (sql) => client.$queryRawUnsafe(sql),
  savepoint: (work) => client.$transaction((inner: any) => work(handleOf(inner))),
});

export async function connectPrisma(url: string): Promise<Stack> {
  // As Nest's manual has it.
  class PrismaService extends prismaClass('', {}) {}
  const prisma: any = new PrismaService({ adapter: new PrismaPg({ connectionString: url }) });
  const extended = prisma.$extends({ client: { label: () => 'extended' } });
  const on =
    (client: any): Style =>
    (work) =>
      client.$transaction((inner: any) => work(handleOf(inner)), PATIENT);
  return {
    client: prisma,
    query: handleOf(prisma).query,
    styles: { subclass: on(prisma), $extends: on(extended) },
    close: () => prisma.$disconnect(),
  };
}
