const MAY_HAVE_CAPITALS = /[A-Z\u0080-\uffff]/;

/** The one spelling of texts that differ only in letter case. Tags and filters in Redis depend on it. */
export function foldCase(text: string): string {
  if (!MAY_HAVE_CAPITALS.test(text)) return text;
  // Through upper case, so that "ß" meets "SS" and "ς" meets "σ". Databases take the Turkish "İ" for an "i".
  return text
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replace(/i\u0307+/g, 'i');
}
