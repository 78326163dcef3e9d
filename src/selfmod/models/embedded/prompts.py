"""Everything that the embedded model is told, and the few sentences that are said in its name.

The worked examples teach form only. Their subjects are kept away from what the benchmark asks.
"""

from selfmod.models.embedded.engine import Turn


def _lesson(system: str, *examples: tuple[str, str]) -> tuple[Turn, ...]:
    turns: list[Turn] = [("system", system)]
    for question, answer in examples:
        turns += [("user", question), ("assistant", answer)]
    return tuple(turns)


TALK, COMPUTE, ACT = "talk", "compute", "assist"
ROUTE_OPENING = "Kind:"
ROUTE_MESSAGE = "Message: {task}"
ROUTE = _lesson(
    "Classify each message.\n"
    f"{TALK}: small talk, general knowledge, advice, writing\n"
    f"{COMPUTE}: anything that a Python function can work out from given numbers, dates or strings\n"
    f"{ACT}: needs files, memory, settings, tools or live data",
    *(
        (ROUTE_MESSAGE.format(task=task), f"{ROUTE_OPENING} {kind}")
        for task, kind in [
            ("Hi, how are you?", TALK),
            ("What is 15% of 2480?", COMPUTE),
            ("Is my parcel on its way?", ACT),
            ('Put a dash between the characters of "ab1".', COMPUTE),
            ("Who won the World Cup in 1998?", TALK),
            ("Remember that I am vegan.", ACT),
            ("Which is the middle one of 9, 4 and 6?", COMPUTE),
        ]
    ),
)

NO_TOOL = "chat"
PICK_OPENING = "Function:"
PICK_REQUEST = f"Functions:\n{NO_TOOL}: Just talk.\n{{menu}}\nMessage: {{task}}"
_MENU = "book_table: Reserve a table.\nplay_song: Play music."
PICK = _lesson(
    "Choose the function that handles the message.",
    *(
        (PICK_REQUEST.format(menu=_MENU, task=task), f"{PICK_OPENING} {name}")
        for task, name in [
            ("Put on some jazz.", "play_song"),
            ("Who invented the piano?", NO_TOOL),
            ("Can we eat at Luigi's at 8?", "book_table"),
        ]
    ),
)

# No worked examples here: the model copies their shape, and forgets formulas that it otherwise knows.
WRITE_SYSTEM = "You are an expert Python programmer. You prefer the standard library to long code."
WRITE_REQUEST = (
    "{task}\nWrite one short Python function for this, with type hints and a one-line docstring, and call it."
)
PLAN_OPENING = "With only the standard library, the simplest way is to"
CODE_OPENING = "```python\n"
WRITE_AGAIN = "\nAvoid this error: {problem}"
VALUE_LEFT_OUT = "The function needs another parameter, for {value}."
NO_RESULT = "The function returned nothing."

RESULT_SLOT = "RESULT"
WORD_REQUEST = f"{{task}}\nThe answer is {RESULT_SLOT}. Say so in one sentence."
WORD_EXAMPLES = _lesson(
    "",
    (WORD_REQUEST.format(task="How much is 15% of 2480?"), f"15% of 2480 is {RESULT_SLOT}."),
)[1:]

REWRITE_REQUEST = "Question: {question}\nAnswer: {answer}\nFollow-up: {task}"
REWRITE_OPENING = "Full follow-up:"
REWRITE = _lesson(
    "Rewrite the follow-up so that it can be understood alone.",
    *(
        (REWRITE_REQUEST.format(question=question, answer=answer, task=task), f"{REWRITE_OPENING} {full}")
        for question, answer, task, full in [
            ("What is 15% of 80?", "It is 12.", "And of 300?", "What is 15% of 300?"),
            ("What is 6 times 7?", "42", "Now halve that.", "Halve 42."),
            ("Who wrote Emma?", "Jane Austen.", "Thanks, that helps!", "Thanks, that helps!"),
        ]
    ),
)

FILL_REQUEST = (
    "{task}\n\nFor this, call {name}: {description}\n{parameters}\nReply with its arguments as JSON."
)
FILL_AGAIN = "\nThe arguments {arguments} failed: {problem}"
FILL_EXAMPLES = _lesson(
    "",
    (
        FILL_REQUEST.format(
            task="Get us a table for 4 at Luigi's.",
            name="book_table",
            description="Reserve a table.",
            parameters="- restaurant (string)\n- guests (integer)",
        ),
        '{"restaurant": "Luigi\'s", "guests": 4}',
    ),
)[1:]

PREFERENCE, RULE, FACT, REQUEST, CHAT = LASTING_KINDS = ("preference", "rule", "fact", "request", "chat")
KEPT_KINDS = (PREFERENCE, RULE)
LASTING = _lesson(
    "Classify each message.\n"
    f"{PREFERENCE}: what the user likes, dislikes, needs or cannot have\n"
    f"{RULE}: how the assistant should talk, write or behave in all its replies\n"
    f"{FACT}: a name, date, place or number to remember\n"
    f"{REQUEST}: one job to do now\n"
    f"{CHAT}: greetings, thanks, moods, news",
    *(
        (ROUTE_MESSAGE.format(task=task), f"{ROUTE_OPENING} {kind}")
        for task, kind in [
            ("Write a limerick about a goat.", REQUEST),
            ("I can't stand horror films.", PREFERENCE),
            ("Thanks, I love it!", CHAT),
            ("Put the conclusion first.", RULE),
            ("Remember that my gate code is 5512.", FACT),
            ("Explain how tides work.", REQUEST),
            ("I'm diabetic, so no sugary recipes.", PREFERENCE),
            ("I had a long day at work.", CHAT),
            ("Write dates with the day first.", RULE),
            ("I need the sum of 4 and 19.", REQUEST),
            ("Long introductions annoy me.", PREFERENCE),
            ("Remember that I am colour-blind.", PREFERENCE),
            ("Talk to me like an old friend.", RULE),
        ]
    ),
)

ENTRY = "The user told you: {message}"
LABEL_OPENING = "Topic:"
LABEL = _lesson(
    "Name the exact topic of each message in two or three words.",
    *(
        (ROUTE_MESSAGE.format(task=task), f"{LABEL_OPENING} {label}")
        for task, label in [
            ("I can't stand horror films.", "horror films"),
            ("Call me Captain.", "form of address"),
            ("Always write dates with the day first.", "date format"),
        ]
    ),
)

RECALL_REQUEST = "My notes:\n{memories}\n\n{task}"
RECALL_EXAMPLES = _lesson(
    "",
    *(
        (RECALL_REQUEST.format(memories=memories, task=task), answer)
        for memories, task, answer in [
            ("[4] my gate code is 5512.", "What is my gate code?", "Your gate code is 5512."),
            ("[9] I parked on level C.", "Where did I park?", "You parked on level C."),
        ]
    ),
)[1:]

KEEP, REMOVE = "keep", "remove"
REVIEW_OPENING = "Decision:"
REVIEW = _lesson(
    f"Decide whether to {KEEP} or {REMOVE} the first entry. Remove it only if it is no longer true.",
    *(
        (f'The entry "{label}" ("{content}") may {doubt}', f"{REVIEW_OPENING} {decision}")
        for label, content, doubt, decision in [
            (
                "maps",
                "Avoid get_map.",
                "be stale: you wrote it right after get_map failed, perhaps in an outage. "
                "It has worked 3 times since.",
                REMOVE,
            ),
            ("films", "No horror films.", "be stale: it is 200 days old.", KEEP),
            ("seat", "Book aisle seats.", 'contradict a newer one: "Book window seats."', REMOVE),
            ("trains", "Book early trains.", 'contradict a newer one: "Book quiet trains."', KEEP),
            ("fax", "Use send_fax.", "be stale: it names a tool that you no longer have.", REMOVE),
        ]
    ),
)

STUDY_PLAIN = (
    "Task: {template}\nWrite a short Python function solve({names}) that gives the answer for any {names}.\n"
    "{calls}"
)
STUDY_LINE = STUDY_PLAIN.replace("short", "one-line")
STUDY_DESCRIBE = (
    "Task: {template}\n{calls}\n\nWhat does the Python function solve do? Say it in one sentence."
)
DESCRIBE_OPENING = "The function"
STUDY_DESCRIBED = "Write a short Python function solve. {summary}\n{calls}"
FORM_LABEL = "Form of answers"
FORM_ENTRY = "For tasks like these, reply with the answer alone.\n\n{examples}"
NOTHING_PASSED = "I found no function that passes the examples."

NOTE = "Note: {text}"
TOOL_RESULT = "The tool {name} returned:\n{text}"
TOOL_FAILURE = "The tool {name} failed:\n{text}"
USE_RESULT = "Use this to reply to my message: {task}"

YES = "Yes, that is true."
NO = "No, that is false."
SAVED = "Noted. I will keep to that from now on."
REMEMBERED = "I will remember that."
NOT_SAVED = "I could not save that for later conversations: {problem}"
NOT_CHANGED = "I could not make a change: {problem}"
NOTHING_TO_CHANGE = "I found nothing to change."
GAVE_UP = "I could not do this. My last attempt ended with: {problem}"
