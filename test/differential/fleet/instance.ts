import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Child } from '../../../tools/child.js';
import { FLAGS } from '../app-process.js';
import { Client, header } from '../client.js';
import type { Answer } from '../exchange.js';
import type { Caller } from './app/context.js';
import type { WarehouseProgram } from './app/main.js';
import type { InstanceSettings } from './app/settings.js';
import type { Tasks } from './app/tasks.js';
import { WORLD } from './app/world.js';

const outcomeOf = header('x-cache');

/** A `GET`, or a task in a `POST` or a job. Only a job may have no caller. */
export type Call =
  | { path: string; caller: Caller }
  | { task: keyof Tasks; input: object; via: 'request' | 'job'; caller: Caller | undefined };

/** One process of the warehouse. */
export class Instance {
  readonly process: Child<WarehouseProgram>;
  private client!: Client;

  /** `root` is the folder that holds the compiled app and library. */
  constructor(
    root: string,
    readonly settings: InstanceSettings,
  ) {
    this.process = new Child(pathToFileURL(join(root, 'build/test/differential/fleet/app/main.js')), FLAGS);
  }

  async start(): Promise<void> {
    this.client = new Client(await this.process.call('start', this.settings));
  }

  /** Gives the answer, and its `X-Cache`. */
  async send(call: Call): Promise<{ answer: Answer; outcome?: string }> {
    if ('task' in call && call.via === 'job')
      return { answer: await this.process.call('job', call.task, call.input, call.caller) };
    const { status, head, body } = await this.client.send(textOf(call));
    return { answer: { status, body }, outcome: outcomeOf(head) };
  }
}

function textOf(call: Call): string {
  // The edge answers only those who have not signed in.
  const isAnonymous = 'path' in call && /edge|page$/.test(call.path) && call.caller.user !== WORLD.admin;
  const user = isAnonymous ? '' : `x-user: ${call.caller!.user}\r\n`;
  const head = `HTTP/1.1\r\nhost: warehouse.test\r\nx-tenant: ${call.caller!.tenant}\r\n${user}`;
  if ('path' in call) return `GET ${call.path} ${head}\r\n`;
  const json = JSON.stringify(call.input);
  return `POST /tasks/${call.task} ${head}content-type: application/json\r\ncontent-length: ${json.length}\r\n\r\n${json}`;
}
