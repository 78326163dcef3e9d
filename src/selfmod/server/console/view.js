// The rendering library, and the console's addresses.
import htm from "./vendor/htm.module.js";

export const { render } = globalThis.preact;
export const { useEffect, useErrorBoundary, useId, useLayoutEffect, useMemo, useRef, useState } = globalThis.preactHooks;
export const html = htm.bind(globalThis.preact.h);

/** The address of an agent's page, such as link("a", "tools", "add"). */
export const link = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export function route() {
  try {
    return location.hash.slice(2).split("/").filter(Boolean).map(decodeURIComponent);
  } catch {
    return [];
  }
}
