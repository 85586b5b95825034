const { AsyncLocalStorage } = require('node:async_hooks');
const vm = require('node:vm');
const { TestEnvironment } = require('jest-environment-node');

// Jest loads this file once in each worker, so the set outlives the specs.
const storages = new Set();
for (const name of ['run', 'enterWith']) {
  const original = AsyncLocalStorage.prototype[name];
  AsyncLocalStorage.prototype[name] = function (...args) {
    storages.add(this);
    return original.apply(this, args);
  };
}

/** Jest's Node environment, without two costs that slow the code under test several times. */
module.exports = class extends TestEnvironment {
  constructor(...args) {
    // Jest's own context sends each use of a global, even `Object`, through an interceptor and a Proxy.
    const { createContext } = vm;
    vm.createContext = () => createContext(vm.constants.DONT_CONTEXTIFY);
    try {
      super(...args);
    } finally {
      vm.createContext = createContext;
    }
  }

  async teardown() {
    // Jest, ORMs and tracers leave their async contexts on, and each would slow every promise of the later specs.
    for (const storage of storages) storage.disable();
    storages.clear();
    await super.teardown();
  }
};
