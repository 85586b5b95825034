export { CacheGuardTester } from './tester.js';
export { CacheGuardTestingModule } from './testing.module.js';
