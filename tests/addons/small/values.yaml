greeting: hello
audience: [world]
