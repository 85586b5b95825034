import mongoose from 'mongoose';
import { DATABASE_URL, type Library } from '../library.js';
import { connect as connectPg } from './pg.js';

/**
 * Mongoose without a server, since Debian has none. Its sessions and documents are real, and send nothing. The rows
 * are in PostgreSQL, in a transaction that runs inside the session's.
 */
export async function connect(): Promise<Library> {
  const rows = await connectPg();
  // It never connects, but needs an address.
  const client = new mongoose.mongo.MongoClient(`mongodb://${new URL(DATABASE_URL).host}`);
  const connection = Object.assign(mongoose.createConnection(), { client });
  const fields = { id: Number, name: String, price: Number, weight: mongoose.Schema.Types.Decimal128, added: Date };
  const Product = connection.model('Product', new mongoose.Schema(fields, { autoCreate: false, autoIndex: false }));
  Object.defineProperty(connection, 'readyState', { value: 1 });
  return {
    ...rows,
    client: connection,
    watchedAs: 'Mongoose',
    find: async (id, tx) => Product.hydrate({ ...(await rows.find(id, tx)), _id: `${id}`.padStart(24, '0') }) as any,
    transaction: (work) => connection.transaction(() => rows.transaction(work)),
    async save(document, changes) {
      for (const path of document.set(changes).modifiedPaths()) {
        const update = `UPDATE products SET ${path} = $1 WHERE id = $2`;
        await (rows.client as any).query(update, [document[path], document.id]);
      }
    },
  };
}
