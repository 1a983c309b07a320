// Turns a cell into a script for V8's REPL mode, which has top-level await but no modules or types.
"use strict";
const acorn = require("acorn");
const walk = require("acorn-walk");

const IMPORT = "globalThis[Symbol.for('sandlot.import')]";

function asDeclaration(node) {
  const named = node.specifiers.filter((one) => one.type !== "ImportNamespaceSpecifier");
  const whole = node.specifiers.find((one) => one.type === "ImportNamespaceSpecifier");
  const keys = named.map(({ imported }) => (imported ? (imported.name ?? imported.value) : "default"));
  const given = Object.fromEntries(
    (node.attributes ?? []).map(({ key, value }) => [key.name ?? key.value, value.value]),
  );
  const options = JSON.stringify(node.attributes?.length ? { with: given } : undefined);
  const loaded = `await ${IMPORT}(${node.source.raw}, ${options}, ${JSON.stringify(keys)})`;
  const pattern = named.map((one, at) => `${JSON.stringify(keys[at])}: ${one.local.name}`).join(", ");
  // `var`, so that any later cell may import the same name again.
  return `var {${pattern}} = ${loaded};` + (whole ? ` var ${whole.local.name} = ${loaded};` : "");
}

function withoutModules(code) {
  const edits = [];
  const replace = (start, end, text) => edits.push({ start, end, text });
  const tree = acorn.parse(code, {
    ecmaVersion: "latest",
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
  });
  walk.simple(tree, {
    ImportDeclaration: (node) => replace(node.start, node.end, asDeclaration(node)),
    ImportExpression: (node) => replace(node.start, node.start + "import".length, IMPORT),
    ExportNamedDeclaration: (node) => replace(node.start, node.declaration?.start ?? node.end, ""),
    ExportDefaultDeclaration: (node) => replace(node.start, node.declaration.start, ""),
  });
  for (const { start, end, text } of edits.sort((one, other) => other.start - one.start)) {
    const lines = code.slice(start, end).replace(/[^\n]/g, ""); // so that stacks keep their numbers
    code = code.slice(0, start) + text + lines + code.slice(end);
  }
  return code;
}

module.exports = function rewrite(code, language) {
  if (language === "typescript") {
    const options = { transforms: ["typescript"], disableESTransforms: true, keepUnusedImports: true };
    code = require("sucrase").transform(code, options).code;
  }
  return /\b(import|export)\b/.test(code) ? withoutModules(code) : code;
};
