import js from "@eslint/js";

export default [
  { ignores: ["target/"] },
  js.configs.recommended,
  {
    rules: {
      // `tsc` knows each environment's globals, and reports the names that are none.
      "no-undef": "off",
      "no-var": "error",
      "prefer-const": "error",
      eqeqeq: "error",
      "no-eval": "error",
      "no-new-func": "error",
      "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "insertAdjacentHTML" }],
    },
  },
];
