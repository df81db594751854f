// Swagger UI, which shares the page's API key.
import { BASE_URL, fetchJson } from "./api.js";
import { getById } from "./dom.js";
import { renderError } from "./errors.js";
import { clearKey, getKey, setKey, trimKey } from "./key.js";

const keyPlugin = {
  statePlugins: {
    auth: {
      wrapActions: {
        authorize: (authorize) => (schemes) => {
          for (const scheme of Object.values(schemes)) if (scheme.value) setKey((scheme.value = trimKey(scheme.value)));
          return authorize(schemes);
        },
        logout: (logout) => (schemeNames) => {
          clearKey();
          return logout(schemeNames);
        },
      },
    },
  },
};

const getAtPath = (root, path) => path.reduce((node, key) => node?.[key], root);

/** A copy of `node` with each reference replaced by its target. The document's references are local and acyclic. */
function resolveReferences(spec, node) {
  if (Array.isArray(node)) return node.map((item) => resolveReferences(spec, item));
  if (node === null || typeof node !== "object") return node;
  const { $ref: reference, ...members } = node;
  const target = reference && { ...resolveReferences(spec, getAtPath(spec, reference.split("/").slice(1))), $$ref: reference };
  return { ...target, ...Object.fromEntries(Object.entries(members).map(([key, value]) => [key, resolveReferences(spec, value)])) };
}

// Swagger UI's resolver for OpenAPI 3.1 parses the whole document again whenever an operation is expanded.
const resolverPlugin = {
  fn: { resolveSubtree: async (spec, path) => ({ errors: [], spec: resolveReferences(spec, getAtPath(spec, path)) }) },
};

async function loadDocs() {
  getById("load-error").replaceChildren();
  try {
    const spec = await fetchJson("openapi.json");
    const ui = SwaggerUIBundle({
      dom_id: "#docs",
      spec: { ...spec, servers: [{ url: BASE_URL.href.slice(0, -1) }] },
      plugins: [keyPlugin, resolverPlugin],
      validatorUrl: null,
      syntaxHighlight: false, // It builds an element for each token, and a model's details hold thousands.
      defaultModelsExpandDepth: 0,
      onComplete: () => getKey() && ui.preauthorizeApiKey("bearer", getKey()),
    });
  } catch (error) {
    getById("load-error").append("The API docs did not load. ", renderError(error, loadDocs));
  }
}

loadDocs();
