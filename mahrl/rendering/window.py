"""A window that shows pictures and reports keys."""

import time
import tkinter

from PIL import Image, ImageTk

from mahrl.core.arrays import Array
from mahrl.errors import InputError

LEAST_PIXELS = 600  # along its longer side; a smaller picture is enlarged
POLL_SECONDS = 0.005


class Window:
    """Keys have Tk's names in lower case, such as "left", "space" and "a". Escape closes it."""

    def __init__(self, title: str) -> None:
        try:
            self._root = root = tkinter.Tk()
        except tkinter.TclError as error:
            raise InputError(f"no window can be opened here: {error}") from None
        self.is_open, self._held, self._pressed = True, set[str](), set[str]()
        self._picture, self._caption = tkinter.Label(root), tkinter.Label(root)
        self._picture.pack()
        self._caption.pack()
        root.title(title)
        root.protocol("WM_DELETE_WINDOW", self._dismiss)
        root.bind("<Escape>", lambda _: self._dismiss())
        root.bind("<KeyPress>", lambda event: self._press(event.keysym.lower()))
        root.bind("<KeyRelease>", lambda event: self._held.discard(event.keysym.lower()))
        root.bind("<FocusOut>", lambda _: self._held.clear())  # their release would go unheard
        root.focus_force()

    def _dismiss(self) -> None:
        self.is_open = False

    def _press(self, key: str) -> None:
        self._held.add(key)
        self._pressed.add(key)

    def show(self, picture: Array, caption: str = "") -> None:
        """`picture` [height, width, 3] bytes."""
        zoom = -(-LEAST_PIXELS // max(picture.shape))
        self._shown = ImageTk.PhotoImage(
            Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1)), master=self._root
        )
        self._picture.configure(image=self._shown)
        self._caption.configure(text=caption)

    def wait(self, seconds: float) -> None:
        """Attend to the window for so long, or until it is closed."""
        end = time.monotonic() + seconds
        self._root.update()
        while self.is_open and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, POLL_SECONDS))
            self._root.update()

    @property
    def was_pressed(self) -> bool:
        return bool(self._pressed)

    def take_keys(self) -> frozenset[str]:
        """Those held now, and those tapped since the last call."""
        keys, self._pressed = frozenset(self._held | self._pressed), set()
        return keys

    def close(self) -> None:
        self._root.destroy()
