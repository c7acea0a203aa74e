import js from "@eslint/js";
import ts from "typescript-eslint";

// tsc finds undefined names, and knows those of Node.js.
export default [js.configs.recommended, ...ts.configs.strict, { rules: { "no-undef": "off" } }];
