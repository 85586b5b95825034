const NOBODY = { uid: 65_534, gid: 65_534 };

/** The user to run a server as that refuses to run as root; `undefined` if this process is not root. */
export function unprivilegedUser(): { uid: number; gid: number } | undefined {
  return process.getuid?.() === 0 ? NOBODY : undefined;
}
