// URI templates (RFC 6570), for values that are strings.

const EXPRESSION = /\{([+#./;?&]?)([^{}]*)\}/g;

/** @param {string} list */
function specifications(list) {
  return list.split(",").map((specification) => specification.replace("*", "").split(":"));
}

/**
 * A template's variables. Those of a query may be left out.
 * @param {string} template
 */
export function variablesOf(template) {
  return [...template.matchAll(EXPRESSION)].flatMap(([, operator, list]) =>
    specifications(list).map(([name]) => ({ name, required: operator !== "?" && operator !== "&" })),
  );
}

/**
 * @param {string} template
 * @param {Record<string, unknown>} values
 */
export function expand(template, values) {
  return template.replace(EXPRESSION, (_, /** @type {string} */ operator, /** @type {string} */ list) => {
    const keepsReserved = operator === "+" || operator === "#";
    const given = specifications(list).filter(([name]) => Object.hasOwn(values, name));
    const parts = given.map(([name, length]) => {
      const text = [...`${values[name]}`].slice(0, length ? Number(length) : undefined).join("");
      const encoded = keepsReserved
        ? text.replace(/[^!#-;=?-[\]_a-z~]+/g, encodeURI)
        : encodeURIComponent(text);
      if (operator === ";" && encoded === "") return name;
      return /[;?&]/.test(operator) ? `${name}=${encoded}` : encoded;
    });
    const separator = operator === "?" ? "&" : keepsReserved || !operator ? "," : operator;
    return parts.length > 0 ? operator.replace("+", "") + parts.join(separator) : "";
  });
}
