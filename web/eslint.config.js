import js from "@eslint/js";
import stylistic from "@stylistic/eslint-plugin";

const markup = "Names from a recording must stay text: build elements with el().";

export default [
  js.configs.recommended,
  stylistic.configs.customize({ quotes: "double", semi: true, braceStyle: "1tbs", arrowParens: true }),
  {
    rules: {
      "@stylistic/max-len": ["error", 120],
      "no-undef": "off", // TypeScript knows the browser's names.
      "no-shadow": "error",
      "no-eval": "error",
      "eqeqeq": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property, message: markup })),
      ],
      // The build joins the modules by removing `import { ... }` lines and the word `export`.
      "no-restricted-syntax": [
        "error",
        "ImportDefaultSpecifier",
        "ImportNamespaceSpecifier",
        "ExportDefaultDeclaration",
        "ExportSpecifier",
      ],
    },
  },
  { files: ["eslint.config.js", "test/*"], rules: { "no-restricted-syntax": "off" } },
];
