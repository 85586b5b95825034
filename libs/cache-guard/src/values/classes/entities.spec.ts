import 'reflect-metadata';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Exclude, instanceToPlain } from 'class-transformer';
import { Decimal } from 'decimal.js';
import { Column, DataSource, Entity, ManyToOne, OneToMany, PrimaryGeneratedColumn } from 'typeorm';
import { ValueCodec } from '../codec.js';

@Entity()
class Customer {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text') name!: string;
  @Exclude() @Column('text') password!: string;
  @Column('datetime') joinedAt!: Date;
  @OneToMany(() => Purchase, (purchase) => purchase.customer, { cascade: true }) purchases!: any[];

  get initial() {
    return this.name[0];
  }
}

@Entity()
class Purchase {
  @PrimaryGeneratedColumn() id!: number;
  @Column('text', { transformer: { to: String, from: (text: string) => new Decimal(text) } }) total!: any;
  @ManyToOne(() => Customer, (customer) => customer.purchases) customer: any;
}

const decimals = {
  type: Decimal,
  encode: (value: Decimal) => value.toJSON(),
  decode: (text: string) => new Decimal(text),
};

describe('TypeORM entities with decimal.js columns', () => {
  const database = new DataSource({ type: 'sqljs', entities: [Customer, Purchase], synchronize: true });
  const load = () => database.manager.findOneOrFail(Customer, { where: { id: 1 }, relations: { purchases: true } });
  const throughRedis = (value: unknown) =>
    new ValueCodec([Customer, Purchase, decimals]).restore(new ValueCodec([decimals]).capture(value).text)!;

  beforeAll(async () => {
    await database.initialize();
    const purchases = [{ total: new Decimal('0.1000000000000000000001') }];
    await database.manager.save(Customer, { name: 'Ann', password: 'pw', joinedAt: new Date(1e12), purchases });
  });
  afterAll(() => database.destroy());

  it('come back with their classes, Dates, Decimals and back-references', async () => {
    const loaded = await load();
    loaded.purchases[0].customer = loaded;
    const hit = throughRedis(loaded).copy() as Customer;
    expect(hit).toStrictEqual(loaded);
    expect(hit.initial).toBe('A');
    expect(hit.purchases[0].customer).toBe(hit);
    expect(hit.purchases[0].total.times(2).toString()).toBe('0.2');
  });

  it('still hide an excluded field', async () => {
    const hit = throughRedis(await database.manager.findOneByOrFail(Customer, { id: 1 })).copy();
    expect(instanceToPlain(hit)).toEqual({ id: 1, name: 'Ann', joinedAt: new Date(1e12) });
  });

  it('can be changed and saved again', async () => {
    const hit = throughRedis(await load()).copy() as Customer;
    await database.manager.save(Object.assign(hit, { password: 'new' }));
    expect((await load()).password).toBe('new');
  });

  it('give each frozen reader a Decimal of its own, and leave decimal.js unfrozen', async () => {
    const snapshot = throughRedis(await load());
    const [first, second] = [snapshot.frozen(), snapshot.frozen()] as [Customer, Customer];
    expect(Object.isFrozen(first.purchases[0])).toBe(true);
    expect(first.purchases[0].total).not.toBe(second.purchases[0].total);
    expect(Object.isFrozen(Decimal)).toBe(false);
  });

  it('need no codec for Decimal', async () => {
    const loaded = await load();
    expect(new ValueCodec([]).capture(loaded).copy()).toStrictEqual(loaded);
  });
});
