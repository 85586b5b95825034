import { DataSource } from 'typeorm';
import { Note, Product, User } from './entities.js';
import { WORLD } from './world.js';

/** A database in memory, with the same rows in every process. */
export async function openDatabase(): Promise<DataSource> {
  const database = new DataSource({ type: 'sqljs', entities: [User, Product, Note], synchronize: true });
  const { manager } = await database.initialize();
  for (const tenant of WORLD.tenants) {
    for (const id of WORLD.users) {
      await manager.insert(User, {
        tenant,
        id,
        name: `user ${id}`,
        joined: new Date(id * 1e11),
        passwordHash: 'secret',
      });
    }
    for (const id of WORLD.products) {
      await manager.insert(Product, { tenant, id, category: WORLD.categories[id % 2], price: id * 100 });
    }
  }
  return database;
}
