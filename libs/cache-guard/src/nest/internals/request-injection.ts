import { Injector } from '@nestjs/core/injector/injector.js';
import type { InstanceWrapper } from '@nestjs/core/injector/instance-wrapper.js';
import type { Patches } from './patches.js';

/**
 * Has Nest inject `REQUEST` into a property of each instance that it builds of a request-scoped provider. A decorator
 * could not do this without making the class request-scoped in every app.
 */
export async function injectRequest(
  wrapper: InstanceWrapper,
  property: symbol,
  request: InstanceWrapper,
  patches: Patches,
): Promise<void> {
  if (!wrapper.host) return;
  // Nest 11 lists a class's injected properties only when it has no list, so they must be listed before ours is.
  if (!wrapper.getPropertiesMetadata()) await new Injector().resolveProperties(wrapper, wrapper.host);
  patches.apply(() => {
    wrapper.addPropertiesMetadata(property, request);
    return () => {
      const properties = wrapper.getPropertiesMetadata();
      const index = properties.findIndex(({ key }) => key === property);
      if (index !== -1) properties.splice(index, 1);
    };
  });
}
