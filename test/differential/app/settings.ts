/** The HTTP platforms that the app runs on. */
export const PLATFORMS = ['express', 'fastify'] as const;

/** How one process of the app is started. */
export interface Settings {
  platform: (typeof PLATFORMS)[number];
  /** `'none'`, `'present'` or the version of a release. */
  cache: string;
  redis: string;
}

/** The module's options under `--verify`. The apps' processes inherit the variable. */
export const verifying = () => (process.env.VERIFY ? { defaults: { verify: 1 } } : {});

/** This process's settings, filled in before the app is imported. */
export const settings = {} as Settings;
