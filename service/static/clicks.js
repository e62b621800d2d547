// A click is lost if what was pressed moves, or is replaced, before it is released. That would happen to the first click
// after typing an option, since the press itself ends the typing. So answers wait for a click before they change the page.

let press;
let resolvePress;

function release() {
  // The click follows the release at once, so a timer comes after it.
  if (press) setTimeout(resolvePress);
  press = undefined;
}

addEventListener("pointerdown", ({ button, target }) => {
  // A menu or a list that opens under the pointer swallows the release.
  if (button === 0 && !target.closest("select")) press ??= new Promise((resolve) => (resolvePress = resolve));
});
addEventListener("pointermove", ({ buttons }) => buttons || release());
for (const end of ["pointerup", "pointercancel", "keydown", "blur"]) addEventListener(end, release);

export const clickEnded = () => press;
