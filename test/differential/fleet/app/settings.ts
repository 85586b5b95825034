import { settings as common, type Settings } from '../../app/settings.js';

/** How one process of the warehouse is started. */
export interface InstanceSettings extends Settings {
  release: 1 | 2;
  /** The URLs of its two databases. */
  postgres: string;
  mariadb: string;
}

/** This process's settings, filled in before the app is imported. */
export const settings = common as InstanceSettings;
