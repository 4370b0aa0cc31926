"""Django's admin, used as a browser uses it."""

from django_client import PASSWORD, Client, existing, stored
from scenario import FRONT, MB, Operation, noise, toggle, twice


def admin_operations() -> list[Operation]:
    alice, bob = Client(Origin=FRONT), Client(Origin=FRONT)
    notes = "/admin/notes/note/"
    edited, deleted = existing("edited"), existing("deleted")

    def log_in(browser: Client, name: str, password: str = PASSWORD) -> object:
        return browser.submit("/admin/login/", username=name, password=password, next="/admin/")

    def log_out() -> object:
        return alice.call("POST", "/admin/logout/", data=alice.form_token("/admin/"))

    def add_from_one_page() -> object:
        fields = alice.form_token(f"{notes}add/") | {"title": "resubmitted"}
        return [alice.call("POST", f"{notes}add/", data=fields) for _ in range(2)]

    return [
        Operation("admin: log in, out, in", toggle(lambda: log_in(alice, "alice"), log_out)),
        Operation(
            "admin: a wrong password twice, then the right one",
            lambda: [log_in(bob, "bob", password) for password in ["wrong", "wrong", PASSWORD]],
        ),
        Operation("admin: a redirect to add a slash", lambda: alice.call("GET", "/admin")),
        Operation(
            "admin: add two equal notes",
            twice(lambda: alice.submit(f"{notes}add/", title="equal")),
            stored("equal"),
            "repeat",
        ),
        Operation(
            "admin: a second user adds the same",
            lambda: bob.submit(f"{notes}add/", title="equal"),
            stored("equal"),
            "collision",
        ),
        Operation("admin: go back, and submit again", add_from_one_page, stored("resubmitted"), "repeat"),
        Operation(
            "admin: edit A, B, A",
            lambda: [alice.submit(f"{notes}{edited}/change/", title="edited", text=text) for text in "ABA"],
            stored("edited"),
            "limit",
        ),
        Operation(
            "admin: upload 2 MB",
            lambda: alice.submit(f"{notes}add/", {"file": ("scan.bin", noise(2 * MB))}, title="scan"),
            stored("scan"),
        ),
        Operation(
            "admin: delete", lambda: alice.submit(f"{notes}{deleted}/delete/", post="yes"), stored("deleted")
        ),
    ]
