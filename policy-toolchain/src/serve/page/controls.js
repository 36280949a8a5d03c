// Helpers for the page's controls, which the games' scripts use too.

export const element = (id) => document.getElementById(id);
export const chosen = (id) => JSON.parse(element(id).value || "null");

export const made = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Shows a message of the server's as text, with what it has between backticks set as code.
export function say(target, message) {
  const parts = message.split("`");
  const nodes = parts.map((part, index) => (index % 2 ? made("code", { textContent: part }) : part));
  if (target.dataset.message !== message) target.replaceChildren(...(parts.length % 2 ? nodes : [message]).filter(Boolean));
  target.dataset.message = message;
  return target;
}

// Fills a <select>, and chooses the first of the wanted values that it has. Each group is a heading and its choices, as [text, value].
export function offer(id, groups, wanted) {
  const select = element(id);
  const filled = groups.filter(([, choices]) => choices.length).map(([label, choices]) => {
    const group = made("optgroup", { label });
    group.append(...choices.map(([text, value]) => new Option(text, JSON.stringify(value))));
    return group;
  });
  select.replaceChildren(...filled);
  const isOffered = (value) => [...select.options].some((option) => option.value === value);
  select.value = wanted.map((value) => JSON.stringify(value)).find(isOffered) ?? select.options[0]?.value;
}
