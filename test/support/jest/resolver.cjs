const { existsSync } = require('node:fs');
const { join } = require('node:path');

/** Finds the TypeScript file behind a relative `.js` import. A file that is named in full needs no search. */
module.exports = (request, options) => {
  if (/^\.\.?\/.*\.js$/.test(request)) {
    const path = join(options.basedir, request);
    const found = [path, path.replace(/js$/, 'ts')].find(existsSync);
    if (found) return found;
  }
  return options.defaultResolver(request, options);
};
