import { types } from 'node:util';
import { messageOf } from '../../support/errors.js';
import type { Log } from '../../support/log.js';
import type { Classes } from '../../values/classes/classes.js';
import { ownValue } from '../../values/encode/properties.js';
import { drizzle } from './drizzle.js';
import { knex } from './knex.js';
import type { DatabaseLibrary } from './library.js';
import { isObject } from './marks.js';
import { mikroOrm } from './mikro-orm.js';
import { mongoose } from './mongoose.js';
import { prisma } from './prisma.js';
import { sequelize } from './sequelize.js';
import { typeOrm } from './typeorm.js';

const LIBRARIES: readonly DatabaseLibrary[] = [typeOrm, prisma, mikroOrm, drizzle, sequelize, knex, mongoose];

/** A provider with more fields is a table of data, not a service. */
const MOST_FIELDS = 100;

/** The database clients of one app. */
export class Databases {
  /** Each client that was found, with its library. */
  readonly clients = new Map<object, DatabaseLibrary>();

  constructor(
    private readonly classes: Classes,
    private readonly log: Log,
  ) {}

  /** Finds the clients among these providers and in their fields, and learns their classes. It may be repeated. */
  discover(providers: readonly unknown[]): void {
    const others = providers.filter(isObject).filter((provider) => !this.add(provider));
    for (const field of new Set(others.flatMap(fieldsOf))) this.add(field);
    for (const [client, library] of this.clients) this.learnClasses(client, library);
  }

  /** Notes the client that an object is or stands for. Returns false if it is of no known library. */
  add(candidate: object): boolean {
    for (const library of LIBRARIES) {
      const client = clientOf(library, candidate);
      if (client === undefined) continue;
      this.clients.set(client, library);
      return true;
    }
    return false;
  }

  private learnClasses(client: object, library: DatabaseLibrary): void {
    try {
      for (const mapped of library.classesOf(client)) this.classes.expect(mapped);
    } catch (error) {
      // The rows read a library's internals, and a version that has moved them must not stop the app.
      this.log.warnOnce(
        `classes of ${library.name}`,
        `The classes of ${library.name} could not be listed (${messageOf(error)}). List them in the "types" option.`,
      );
    }
  }
}

function clientOf(library: DatabaseLibrary, candidate: object): object | undefined {
  try {
    return library.clientOf(candidate);
  } catch {
    // A proxy may refuse every question, as one does that stands for something of the current request.
    return undefined;
  }
}

function fieldsOf(provider: object): object[] {
  if (types.isProxy(provider) || Array.isArray(provider) || ArrayBuffer.isView(provider)) return [];
  // A module's namespace throws for an export that is not initialised yet.
  const keys = types.isModuleNamespaceObject(provider) ? [] : Object.keys(provider);
  return keys.length > MOST_FIELDS ? [] : keys.map((key) => ownValue(provider, key)).filter(isObject);
}
