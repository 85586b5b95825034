const NAME = String.raw`[\p{ID_Start}$_][\p{ID_Continue}$]*`;
const COMMENT_OR_STRING = /\/\/.*|\/\*[^]*?\*\/|(["'`])(?:\\[^]|(?!\1)[^\\])*\1/g;
const ASSIGNED = new RegExp(String.raw`\b_?this\.(${NAME})\s*=(?!=)`, 'gu');
// What compilers turn a class field into for targets that have none.
const DEFINED = new RegExp(String.raw`(?:define_?Property|publicField)\(_?this,\s*["'](${NAME})["']`, 'giu');
const CLASS_FIELD = new RegExp(String.raw`(?<=^|;)[ \t]*(${NAME})[ \t]*(?=[;=]|$)`, 'gmu');

/** The fields that the source of a class declares, or assigns to `this`. One that it overlooks costs only a load. */
export function declaredFieldsOf(source: string): string[] {
  const code = source.replace(COMMENT_OR_STRING, (_, quote) => (quote ? '""' : ' '));
  const body = /^class\b/.test(code) ? topLevelOf(code) : '';
  return [...source.matchAll(DEFINED), ...code.matchAll(ASSIGNED), ...body.matchAll(CLASS_FIELD)].map(
    ([, name]) => name!,
  );
}

/** The body of a class without what lies in brackets, where a local variable would look like a field. */
function topLevelOf(code: string): string {
  let body = '';
  let depth = 0;
  for (const [token] of code.matchAll(/[()[\]{}]|[^()[\]{}]+/g)) {
    if ('([{'.includes(token)) {
      // The last bracket to open at the top is the body's; any before it are part of `extends`.
      body = ++depth === 1 ? '' : depth === 2 ? `${body}()` : body;
    } else if (')]}'.includes(token)) {
      if (--depth === 1 && token === '}') body += ';';
    } else if (depth === 1) body += token;
  }
  return body;
}
