// node type-check.js [PART]: compiles the project in the working folder with that folder's TypeScript, and prints its
// errors as JSON. Unlike tsc, which spends most of its time on what they import, it checks only the files that
// tsconfig.json lists and those with PART in their path.
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type TypeScript from 'typescript';

const ts: typeof TypeScript = createRequire(resolve('tsconfig.json'))('typescript');
const part = process.argv[2];

const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, process.cwd());
const program = ts.createProgram(fileNames, options);
const checked = program
  .getSourceFiles()
  .filter(({ fileName }) => fileNames.includes(fileName) || (part && fileName.includes(part)));
if (part && checked.length === fileNames.length) throw new Error(`No imported file has ${part} in its path.`);

const found = [
  ...errors,
  ...program.getOptionsDiagnostics(),
  ...program.getGlobalDiagnostics(),
  ...checked.flatMap((file) => [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)]),
];
if (!options.noEmit) for (const file of checked) program.emit(file);
console.log(JSON.stringify(found.map((error) => ts.formatDiagnostic(error, ts.createCompilerHost(options)))));
