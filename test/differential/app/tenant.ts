import { ClsServiceManager } from 'nestjs-cls';

/** The tenant of the request that is being answered. */
export const currentTenant = (): string => ClsServiceManager.getClsService().get('tenant');
