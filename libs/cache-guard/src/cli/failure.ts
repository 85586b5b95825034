/** The command's exit codes. */
export const EXIT = { failed: 1, usage: 2, noNamespace: 3 } as const;

/** An error that the user can act on. Its message is all that is shown. */
export class Failure extends Error {
  constructor(
    readonly exitCode: (typeof EXIT)[keyof typeof EXIT],
    message: string,
  ) {
    super(message);
  }
}

/** The error for a command line that makes no sense. */
export function usageError(problem: string): Failure {
  return new Failure(EXIT.usage, `${problem} See "cache-guard --help".`);
}
