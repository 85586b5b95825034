import { messageOf } from '../../../support/errors.js';
import type { Log } from '../../../support/log.js';
import { isOutage, type Connection } from '../connection.js';
import { checkPrivileges, checkServer, columnTypesOf, findMismatches, unusable, type ColumnTypes } from './inspect.js';
import type { Layout } from './layout.js';
import { installSql } from './migration-sql.js';

/** Makes sure that the triggers match the layout, or throws with the cause. Resolves to the types of each source. */
export async function prepareDatabase(
  connection: Connection,
  layout: Layout,
  mayInstall: boolean,
  log: Log,
): Promise<Map<string, ColumnTypes>> {
  await checkServer(connection);
  const types = new Map<string, ColumnTypes>();
  for (const source of layout.sources) types.set(source.relation, await columnTypesOf(connection, source));

  const mismatches = await findMismatches(connection, layout);
  const problems = mismatches.map(({ text }) => text).join('; ');
  if (mismatches.length > 0 && mayInstall) {
    await install(connection, layout);
    log.info(`Installed the triggers of ${layout.sources.map(({ relation }) => relation).join(', ')}.`);
  } else if (mismatches.some(({ isOptional }) => !isOptional)) {
    throw unusable(`${problems}. Set "install: true", or run this, which migrationSql() gives:\n${installSql(layout)}`);
  } else if (mismatches.length > 0) {
    log.warn(`Truncating a new partition by its own name goes unnoticed until migrationSql() is run: ${problems}.`);
  }
  await checkPrivileges(connection, layout);
  return types;
}

async function install(connection: Connection, layout: Layout): Promise<void> {
  try {
    await connection.migrate(installSql(layout));
  } catch (error) {
    if (isOutage(error)) throw error;
    throw unusable(
      `the triggers could not be installed: ${messageOf(error)}. That takes the TRIGGER privilege on each table, ` +
        'CREATE on the schema, and a moment in which no transaction is writing to the tables.',
    );
  }
}
