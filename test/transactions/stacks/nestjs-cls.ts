import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DataSource } from 'typeorm';
import type { Handle, Stack } from '../stack.js';
import { dataSource } from './typeorm.js';

/** Only for a child process. These packages are CommonJS, and can require Nest only once that has loaded. */
export async function connectNestjsCls(url: string): Promise<Stack> {
  const { ClsModule } = await import('nestjs-cls');
  const { ClsPluginTransactional, Propagation, TransactionHost } = await import('@nestjs-cls/transactional');
  const { TransactionalAdapterTypeOrm } = await import('@nestjs-cls/transactional-adapter-typeorm');
  const source = await dataSource(url);

  @Module({ providers: [{ provide: DataSource, useValue: source }], exports: [DataSource] })
  class DatabaseModule {}
  const adapter = new TransactionalAdapterTypeOrm({ dataSourceToken: DataSource });
  @Module({
    imports: [ClsModule.forRoot({ plugins: [new ClsPluginTransactional({ imports: [DatabaseModule], adapter })] })],
  })
  class AppModule {}

  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  const host: any = app.get(TransactionHost);
  const handleOf = (manager: any): Handle => ({
    query: (sql) => manager.query(sql),
    savepoint: (work) => host.withTransaction(Propagation.Nested, () => work(handleOf(host.tx))),
  });
  return {
    client: source,
    query: (sql) => host.tx.query(sql),
    styles: { withTransaction: (work) => host.withTransaction(Propagation.RequiresNew, () => work(handleOf(host.tx))) },
    close: () => app.close().then(() => source.destroy()),
  };
}
