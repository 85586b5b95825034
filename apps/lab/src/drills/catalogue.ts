import { coldStart } from './cold-start.js';
import { databaseDown } from './database-down.js';
import type { Drill } from './drill.js';
import { hotKey } from './hot-key.js';
import { massExpiry } from './mass-expiry.js';
import { redisDown } from './redis-down.js';
import { scan } from './scan.js';
import { sqlEdits } from './sql-edits.js';
import { stampede } from './stampede.js';

/** The drills that have a button on the dashboard: those with something to see. */
export const DASHBOARD_DRILLS: readonly Drill[] = [stampede, sqlEdits, massExpiry, scan, redisDown, databaseDown];

/** Every drill. */
export const DRILLS: readonly Drill[] = [...DASHBOARD_DRILLS, coldStart, hotKey];
