from swlink.entry import main

main()
