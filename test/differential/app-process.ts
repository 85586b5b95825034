import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import { Child } from '../../tools/child.js';
import type { AppProgram } from './app/main.js';
import type { Counts } from './app/server.js';
import type { Settings } from './app/settings.js';
import { Client } from './client.js';

const PROGRAM = pathToFileURL(resolve('build/test/differential/app/main.js'));

/** Fewer collections, and no threads for them: the apps already take every core. */
export const FLAGS = ['--min-semi-space-size=32', '--max-semi-space-size=32', '--single-threaded-gc'];

/** The app, in a process of its own. */
export class AppProcess {
  /** Set by `start`. */
  client!: Client;
  private readonly child = new Child<AppProgram>(PROGRAM, FLAGS);

  async start(settings: Settings): Promise<void> {
    this.client = new Client(await this.child.call('start', settings));
  }

  counts(): Promise<Counts> {
    return this.child.call('counts');
  }

  stop(): Promise<void> {
    return this.child.stop();
  }
}
