import type { Instance } from '../support/instance.js';

/** How many times these instances have taken Redis for away. */
export function outagesOf(...instances: Instance[]): number {
  const events = instances.flatMap((instance) => instance.events);
  return events.filter((event) => event.type === 'connection' && event.state === 'away').length;
}
