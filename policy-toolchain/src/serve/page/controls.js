// Helpers for the page's controls, which the games' scripts use too.

export const element = (id) => document.getElementById(id);
export const chosen = (id) => JSON.parse(element(id).value || "null");

// Fills a <select>. Each group is a heading and its choices, as [text, value]. The current choice is kept if it is still there.
export function offer(id, groups, fallback) {
  const select = element(id);
  const before = select.value;
  const filled = groups.filter(([, choices]) => choices.length).map(([label, choices]) => {
    const group = Object.assign(document.createElement("optgroup"), { label });
    group.append(...choices.map(([text, value]) => new Option(text, JSON.stringify(value))));
    return group;
  });
  select.replaceChildren(...filled);
  const isOffered = (value) => [...select.options].some((option) => option.value === value);
  select.value = [before, JSON.stringify(fallback)].find(isOffered) ?? select.options[0]?.value;
}
