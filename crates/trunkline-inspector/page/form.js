// A form for any JSON Schema. What no control fits is edited as JSON, and what is left alone is not sent.

import { button, fill, h } from "./dom.js";
import { asText, isObject, parse, pretty } from "./json.js";
import { choicesOf, flatten, suitability } from "./schema.js";

/** @typedef {{ element: HTMLElement, read: () => unknown }} Control */
/** @typedef {{ root: Schema, depth: number, budget: { controls: number } }} Scope */
/** @typedef {{ name: string, schema: Schema, value: Untyped, required: boolean, scope: Scope }} Field */

const MAX_DEPTH = 6;
const MAX_CONTROLS = 500;
const MAX_CHOICES = 1000;
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$/;

/**
 * @param {Field} field
 * @returns {Control}
 */
function control(field) {
  const { schema, scope, value } = field;
  if (scope.depth > MAX_DEPTH || scope.budget.controls-- < 0 || value === null) return jsonControl(field);
  const choices = choicesOf(schema);
  if (choices) return choices.length > MAX_CHOICES ? jsonControl(field) : choiceControl(field, choices);
  if (schema.variants && !schema.properties) return unionControl(field, schema.variants.slice(0, 50));
  if (value !== undefined && suitability(schema, value) === 0) return jsonControl(field);
  if (schema.type === "string") return textControl(field, (text) => text);
  if (schema.type === "number" || schema.type === "integer") return numberControl(field);
  if (schema.type === "array" && isObject(schema.items) && !schema.prefixItems) return listControl(field);
  const isOpen = !schema.properties && (scope.depth > 0 || schema.additionalProperties);
  return schema.type === "object" && !isOpen && !schema.variants ? objectControl(field) : jsonControl(field);
}

/**
 * @param {Field} field
 * @param {(text: string) => unknown} convert
 * @returns {Control}
 */
function textControl({ name, schema, value, required }, convert) {
  const placeholder = schema.default == null ? schema.format : asText(schema.default);
  const element = h("textarea", { rows: 1, name, "aria-label": name, placeholder, spellcheck: "false" });
  element.value = asText(value);
  const isSent = () => element.value !== "" || value === "" || (required && schema.type === "string");
  return { element, read: () => (isSent() ? convert(element.value) : undefined) };
}

/** @param {Field} field */
function numberControl(field) {
  return textControl(field, (text) => {
    if (!NUMBER.test(text.trim())) throw new Error(`${field.name} must be a number.`);
    return parse(text);
  });
}

/** @param {Field} field */
function jsonControl(field) {
  const schema = { format: "JSON", default: field.schema.default };
  const made = textControl({ ...field, schema, value: pretty(field.value) || undefined }, (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw new Error(`${field.name} is not JSON: ${error instanceof Error && error.message}`);
    }
  });
  made.element.classList.add("code");
  return made;
}

/**
 * @param {Field} field
 * @param {{ value: unknown, label: string }[]} choices
 * @returns {Control}
 */
function choiceControl(field, choices) {
  const { name, schema, value, required } = field;
  const wanted = value === undefined && required && choices.length === 1 ? choices[0].value : value;
  const chosen = choices.findIndex((choice) => pretty(choice.value) === pretty(wanted));
  if (chosen < 0 && value !== undefined) return jsonControl(field);
  const unset = schema.default == null ? "" : `default: ${asText(schema.default)}`;
  const options = [unset, ...choices.map((choice) => choice.label)].map((label) => h("option", {}, label));
  const element = h("select", { name, "aria-label": name }, options);
  element.selectedIndex = chosen + 1;
  return { element, read: () => choices[element.selectedIndex - 1]?.value };
}

/**
 * A field within `parent`.
 * @param {Field} parent
 * @param {Omit<Field, "scope">} inner
 * @returns {Field}
 */
function within({ scope }, inner) {
  return { ...inner, schema: flatten(inner.schema, scope.root), scope: { ...scope, depth: scope.depth + 1 } };
}

/**
 * @param {Field} field
 * @param {Schema[]} variants
 * @returns {Control}
 */
function unionControl(field, variants) {
  const fields = variants.map((schema) => within(field, { ...field, schema, value: undefined }));
  const scores = fields.map(({ schema }) =>
    field.value === undefined ? 0 : suitability(schema, field.value),
  );
  const best = scores.indexOf(Math.max(...scores));
  let current = control({ ...fields[best], value: field.value });
  const slot = h("div", {}, current.element);
  const onchange = () => {
    current = control(fields[picker.selectedIndex]);
    fill(slot, current.element);
  };
  const labels = fields.map(({ schema }, index) => `${index + 1}. ${asText(schema.title ?? schema.type)}`);
  const options = labels.map((label) => h("option", {}, label));
  const picker = h("select", { "aria-label": `Form of ${field.name}`, onchange }, options);
  picker.selectedIndex = best;
  return { element: h("div", { class: "stack" }, picker, slot), read: () => current.read() };
}

/**
 * @param {Field} field
 * @returns {Control}
 */
function listControl(field) {
  if (field.value?.length > MAX_CONTROLS) return jsonControl(field);
  /** @type {Set<Control>} */
  const items = new Set();
  let added = 0;
  const add = (/** @type {unknown} */ value) => {
    const name = `${field.name} ${++added}`;
    const item = control(within(field, { name, schema: field.schema.items, value, required: true }));
    const remove = () => {
      items.delete(item);
      row.remove();
      adder.focus();
    };
    const row = h("div", { class: "item" }, item.element, button("Remove", remove, "quiet"));
    items.add(item);
    adder.before(row);
  };
  const adder = button(`Add to ${field.name}`, () => add(undefined), "quiet");
  const element = h("div", { class: "stack" }, adder);
  for (const value of field.value ?? []) add(value);
  const read = () => {
    const values = [...items].map((item) => item.read()).filter((value) => value !== undefined);
    return values.length > 0 || field.required || field.value?.length === 0 ? values : undefined;
  };
  return { element, read };
}

/**
 * @param {Field} field
 * @returns {Control}
 */
function objectControl(field) {
  const { schema, value, scope } = field;
  const properties = Object.entries(schema.properties ?? {});
  if (properties.length > MAX_CONTROLS) return jsonControl(field);
  const members = properties.map(([name, inner]) => {
    const required = schema.required?.includes(name) ?? false;
    const given = value && Object.hasOwn(value, name) ? value[name] : undefined;
    // Within an optional object, a required member must not make the object appear.
    const member = within(field, { name, schema: inner, value: given, required: required && field.required });
    const made = control(member);
    const { title, description, type, minimum, maximum } = member.schema;
    const range = (minimum ?? maximum) !== undefined && `${asText(minimum)}…${asText(maximum)}`;
    const facts = [title !== name && title, type, range, required && "required"].filter(Boolean).map(asText);
    const heading = h("div", {}, h("code", {}, name), h("small", {}, facts.join(" · ")));
    const hint = description && h("small", { class: "hint" }, asText(description).slice(0, 2000));
    return { name, read: made.read, element: h("div", { class: "field" }, heading, made.element, hint) };
  });
  const read = () => {
    // Members that the schema does not know were typed as JSON, and stay.
    const all = { ...value, ...Object.fromEntries(members.map(({ name, read }) => [name, read()])) };
    const set = Object.entries(all).filter(([, member]) => member !== undefined);
    return set.length > 0 || field.required ? Object.fromEntries(set) : undefined;
  };
  const rows = members.map((member) => member.element);
  return { element: h("div", { class: scope.depth > 0 ? "fields nested" : "fields" }, rows), read };
}

/**
 * A form for an object, with a switch to its raw JSON. `read` throws if a value cannot be read.
 * @param {unknown} schema
 * @param {unknown} value
 */
export function schemaForm(schema, value = {}) {
  const root = isObject(schema) ? schema : {};
  const build = (/** @type {typeof control} */ make, /** @type {unknown} */ value) => {
    const scope = { root, depth: 0, budget: { controls: MAX_CONTROLS } };
    return make({ name: "arguments", schema: flatten(root, root), value, required: true, scope });
  };
  let current = build(control, value);
  const slot = h("div", {}, current.element);
  const toggle = button(
    "Raw JSON",
    () => {
      const raw = toggle.ariaPressed !== "true";
      current = build(raw ? jsonControl : control, current.read());
      toggle.ariaPressed = `${raw}`;
      fill(slot, current.element);
    },
    "quiet",
  );
  toggle.ariaPressed = "false";
  return { element: slot, toggle, read: () => current.read() ?? {} };
}
