import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** Where a program is: on PATH, or else in one of the `others` folders. */
export function onPath(program: string, others: readonly string[] = []): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return [...folders, ...others].map((folder) => join(folder, program)).find((path) => existsSync(path));
}
