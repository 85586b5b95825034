/** The HTTP platforms that the app runs on. */
export const PLATFORMS = ['express', 'fastify'] as const;

/** How one process of the app is started. */
export interface Settings {
  platform: (typeof PLATFORMS)[number];
  /** `'none'`, `'present'` or the version of a release. */
  cache: string;
  redis: string;
}

/** This process's settings, filled in before the app is imported. */
export const settings = {} as Settings;
